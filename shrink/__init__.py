"""Makes a user's own build smaller, with the user's own compiler.

A plan gives each compile and the link a recipe, which `launcher.py` replays inside the build. The
search builds its candidates in a scratch folder with the same two modules, `compiling.py` and
`linking.py`, so what it measures is what ships. `shrink_image.py` and `shrink_objects.py` each show
the whole job: survey the units, search, and check.
"""
