"""The pack for NVIDIA OSMO workflows."""
