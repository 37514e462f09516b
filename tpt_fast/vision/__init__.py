"""Pictures to features: decoding, views and encoders."""
