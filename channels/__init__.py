"""The adapter protocol, the markup that platforms speak, and one adapter for each platform."""
