"""What `randhlo.onnx` and the repairs of its ops share for reading and rewriting ONNX graphs."""
