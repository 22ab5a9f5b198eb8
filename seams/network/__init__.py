"""The network, host by host: the proxy of a confined command, and the tool that fetches pages."""
