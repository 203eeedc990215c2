# Two sweeps that can be fused only after a shift.
for t in range(T):
    for i in range(1, N - 1):
        B[i] = (A[i - 1] + A[i] + A[i + 1]) / 3
    for i in range(1, N - 1):
        A[i] = (B[i - 1] + B[i] + B[i + 1]) / 3
