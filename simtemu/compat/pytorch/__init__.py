"""The "npu" device in PyTorch. These modules import torch, so they load only after the program has.

`backend` registers the device, and `tensor` defines its tensors. `operators` and `gradients` carry the device
through `torch.library` and autograd. A tensor's "side" is where it stands for being: the host or the device.
"""
