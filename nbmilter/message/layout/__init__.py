"""What a browser shows of HTML: the tree, the style sheets, and how each run of text looks.

We build the tree ourselves because a full parser cannot be bounded: 35 KB of unclosed tags cost lexbor
over a gigabyte. Here every step is paid for from a `Budget`.
"""
