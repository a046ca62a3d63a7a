"""What the learned parts share: networks, batches, the discriminator and the trainer."""
