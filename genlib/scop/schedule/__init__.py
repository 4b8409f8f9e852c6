"""Decides the order of a region's instances, its kernels, and where values live.

`plan` calls the steps of `analyse`, and then these::

    trees       list schedule trees that respect the dependences
    kernels     choose a tree, and divide it into host loops and kernels
    placement   choose registers or an array on the device for each value
    tiling      choose the kernels that get tiles, with `passes` and `footprints`
    interface   list what the region's function takes

`coalescing` judges the choices of `kernels` and `placement`.
"""
