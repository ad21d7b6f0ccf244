"""One public function per command, and the workspace that connects them."""
