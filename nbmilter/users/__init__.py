"""Who is behind an address, and the rules that apply to them."""
