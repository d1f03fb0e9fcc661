"""A socket that many nodes share is emptied and then left for a while, since waking up costs more than reading."""

REST_SECONDS = 0.25
READS_BETWEEN_RESTS = 1000  # with more than that waiting, there is no time to rest
