"""The pack that generates images and video."""
