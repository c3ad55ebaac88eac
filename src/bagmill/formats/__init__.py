"""The writers. They know episodes, and no reader."""
