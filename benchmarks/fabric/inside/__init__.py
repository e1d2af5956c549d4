"""Code that runs inside Blender, where only bpy and NumPy can be imported."""
