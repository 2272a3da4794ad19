// An image as the matrix of its windows' contents, which is never stored.

{% include "lib/window.wgsl" %}

// The point with its row counted in vectors, and moved on by `column` of a pixel's `pixel_columns`.
fn in_vectors(point: Point, pixel_columns: u32, column: u32) -> Point {
    return Point(point.at, point.row * i32(pixel_columns) + i32(column));
}
