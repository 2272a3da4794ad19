"""What can be shown of DX12 on any system. tests/windows has the rest."""

from pathlib import Path

from gpuconv.gpu import dx12


def test_a_stray_dxc_is_not_taken_and_fxc_does_not_optimise(tmp_path, monkeypatch):
    (tmp_path / "dxcompiler.dll").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    assert dx12.choose_compiler().settings == {"dx12_compiler": "fxc", "flags": ["Debug"]}


def test_the_extras_dxc_is_named_by_its_whole_path(tmp_path, monkeypatch):
    (record := tmp_path / "onnxruntime_ep_webgpu-0.5.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: onnxruntime-ep-webgpu\nVersion: 0.5.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    name, settings = dx12.choose_compiler()
    assert name == "DXC of onnxruntime-ep-webgpu 0.5.0"
    assert Path(settings["dxc_path"]) == tmp_path / "onnxruntime_ep_webgpu" / "dxcompiler.dll"
    assert "flags" not in settings


def test_aliases_are_spelled_out_in_any_order():
    source = (
        "fn f(x: Pairs) { let PairsLeft = Pair(); }\nalias Pairs = array<Pair, 2>;\nalias Pair = vec2f;\n"
    )
    assert dx12.without_aliases(source).strip() == "fn f(x: array<vec2f, 2>) { let PairsLeft = vec2f(); }"
