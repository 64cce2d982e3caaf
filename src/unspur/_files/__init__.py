"""Between files and models: what the commands read, and how it becomes the arguments of a fit or an audit."""
