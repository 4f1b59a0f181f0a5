"""The device's arithmetic, written once as plain Python over `Lanes`, which emits code at any width."""
