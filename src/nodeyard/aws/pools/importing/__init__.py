"""The pure converters of a node group, for both targets of `import`."""
