# A matrix product in inner-product order.
for i in range(M):
    for j in range(N):
        for k in range(K):
            D[i, j] += A[i, k] * B[k, j]
