"""The Linux sandbox. `sandbox.LinuxSandbox` is the entry point."""
