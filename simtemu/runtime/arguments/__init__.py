"""What the host passes to a launch: checks it against the kernel's parameters, and packs it into words."""
