"""The JSON that crosses the wire. A `Body` comes in; a `View` goes out."""
