"""What happened: which cluster and label each past sample has, as episodes and usage."""
