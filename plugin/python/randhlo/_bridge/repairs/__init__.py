"""Every repair of torch-mlir. The modules here rewrite its StableHLO, for any framework. A folder
holds the repairs that respell one framework's ops before torch-mlir sees them.

Each repair has a test that fails once torch-mlir no longer needs it.
"""
