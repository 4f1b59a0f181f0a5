"""The "npu" device in PyTorch. These modules import torch, so they load only after the program has.

`backend` registers the device, and `tensor` defines its tensors. `operators` and `gradients` carry the device
through `torch.library` and autograd. All tensors are in host memory. A tensor's *side* is where it appears to
the program to be: on the host or on the device.
"""
