"""Small PyTorch modules in the idioms of mobile models, at seeded sizes."""
