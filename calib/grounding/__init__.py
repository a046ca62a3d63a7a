"""The GARAT and GAT backends: an action transformer in front of an untouched simulator."""
