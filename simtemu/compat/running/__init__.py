"""What `simtemu run` and the pytest plugin need to run a whole program under the emulator."""
