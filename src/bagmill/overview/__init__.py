"""What a capture holds, as `bagmill inspect` shows it."""
