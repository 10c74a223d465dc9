export const PROGRAM = 'nestjs-keyspace-notifications';

export const HELP = `Looks into and steers the durable groups in a Redis server.

Usage: ${PROGRAM} COMMAND [options]

Commands that change nothing
  status               Each primary's settings, and each group's counts
  entries GROUP        A page of the group's entries, the soonest first
  show KEY             The key's entries in all groups, with their whole errors

Commands that steer
  cancel KEY           Before its deadline: delete the key, and deliver nothing
  extend KEY DURATION  Before its deadline: add 500ms, 30s, 30m, 1h30m, 1d...
  fire KEY             Before its deadline: make the key expire now
  retry GROUP [ID]     Run one waiting retry now, or all
  replay GROUP [ID]    Queue one dead letter again with fresh attempts, or all
  discard GROUP [ID]   Delete one due, retrying or dead entry, or all dead ones
  pause GROUP          Hold the group on all instances; no attempt is spent
  resume GROUP         Let a paused group work again
  remove GROUP         Delete a group that has no worker, with all its entries
  migrate              With no app running, lay out a ledger that was copied
                       between a single server and a Cluster

Options
  --key KEY            retry, replay, discard: the key's entries, in place of ID
  --state STATE        entries: only scheduled, due, running, retrying or dead
  --limit N            entries: the size of a page, up to 1000 (default 20)
  --cursor CURSOR      entries: go on where the previous page ended
  --values             entries, show: also print the values
  --yes                Confirm remove, or the discard of all dead letters
  --json               Print JSON in place of tables
  -h, --help           Print this text

Connection
  --url URL            redis://user:password@host:port/db, or rediss:// for TLS.
                       For a Cluster, name any node. Default: $REDIS_URL, which
                       keeps a password out of the list of processes
  --sentinel NAME      The URL's host is a Sentinel that watches this primary.
                       The URL's login is the primary's; a Sentinel's own goes
                       in $REDIS_SENTINEL_USERNAME and $REDIS_SENTINEL_PASSWORD
  --tls-ca FILE        The authority that signed the server's certificate
  --tls-cert FILE      The client's certificate, if the server asks for one
  --tls-key FILE       The key of that certificate
  --prefix TEXT        The module's prefix option (default keyspace:)
  --key-prefix TEXT    The keyPrefix of the app's connection

Examples
  export REDIS_URL=redis://cache.internal:6379
  ${PROGRAM} status
  ${PROGRAM} entries close-orders --state retrying
  ${PROGRAM} show order:42 --values
  ${PROGRAM} discard close-orders --key order:42

It exits with 0 on success, 2 for wrong input, and 1 for any other failure.`;
