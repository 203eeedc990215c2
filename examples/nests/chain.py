# Each iteration reads what the one before wrote.
for i in range(1, 5):
    x[i] = x[i - 1]
