# nbmilter's settings. Every one is optional; values that are not commented out are the defaults,
# apart from `listen`. docs/settings.md lists them all, and `nbmilter init` writes a file for your server.

data_dir: /var/lib/nbmilter

# The ways in. docs/postfix.md helps you choose.
listen:
  - placement: milter
    address: 127.0.0.1:10030
  # - placement: spamd
  #   address: 127.0.0.1:783

# Mail is tagged with "X-Spam-Flag: YES" from this probability of spam.
threshold: 0.9
# Hold sure spam instead of delivering it. Its recipients get a digest.
quarantine: false
quarantine_threshold: 0.999

# Score and log mail beside your present filter, but change nothing.
dry_run: false

# Addresses or domains. An allowed sender must be proven; see docs/personal.md.
allow: []
block: []

# Any of the rules above can differ for a domain or a user.
# domains:
#   example.org:
#     quarantine: true
# users:
#   ann@example.org:
#     threshold: 0.97
#     learn: false

# Learn from what users file, through one Dovecot master login. See docs/imap.md.
# imap:
#   host: mail.example.org
#   master: nbmilter
#   password_file: /etc/nbmilter/imap-password

# So that mail to an alias is judged by its owner's lessons.
# aliases:
#   - /etc/aliases

keep:
  lesson_days: 365
  quarantine_days: 30

# Share one model and one quarantine between several hosts. See docs/scaling.md.
# database: postgresql://nbmilter@db.example.org/nbmilter
