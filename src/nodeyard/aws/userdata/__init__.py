"""One reader of what user data says about a node, for each image family. Rules, import and sizing share them."""
