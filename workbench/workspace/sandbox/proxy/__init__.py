"""An HTTP and SOCKS5 proxy that decides each connection by its host. `server.ProxyServer` is the entry point."""
