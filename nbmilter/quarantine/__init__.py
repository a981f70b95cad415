"""What people do with held mail: preview it, release it, and hear of it in digests."""
