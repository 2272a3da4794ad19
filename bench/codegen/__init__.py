"""What AMD's compiler makes of the kernels that GPUs get. It needs no card."""
