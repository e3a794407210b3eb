# What `./run demo` builds: every table, on generated records.
scale: demo
