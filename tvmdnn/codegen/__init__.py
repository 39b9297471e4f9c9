"""From scheduled stages to object code. `artifact` and `abi` can be imported without loading TVM."""
