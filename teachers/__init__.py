"""Teachers: messages in, a reply out."""
