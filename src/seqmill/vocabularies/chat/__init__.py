"""Conversations: their messages, the template that renders them, and which tokens are answers."""
