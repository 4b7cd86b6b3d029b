"""Every repair of torch-mlir. The modules here work on its MLIR. A folder
holds the repairs that respell one framework's ops before torch-mlir sees them.

Each repair has a test that fails once torch-mlir no longer needs it.
"""
