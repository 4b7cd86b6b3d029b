"""The part of the bridge that only PyTorch uses: from an FX graph into the Torch dialect."""
