"""How a model server is called: the transport, retries and failover."""
