# One dependence, of distance (1, -1).
for i in range(1, 4):
    for j in range(1, 3):
        A[i][j] = A[i - 1][j + 1]
