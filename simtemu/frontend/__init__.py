"""The front end: translates a kernel's Python source to typed IR, by the device's typing rules.

It is a partial evaluator. Each expression evaluates to a *term*: a constant, a Python object, or a symbolic
value that refers to IR nodes. Each `pl.*` function has a *rule*: a Python function that checks the argument
terms of a call, emits IR and returns a term.

Read `terms` and `builder` first. `values/scalars` types the operators, and `values/merging` joins the
variables where control flow joins. `syntax/` walks the AST, starting from `kernel`. The rules are in `simt/`,
`outer/` and `vector/`.
"""
