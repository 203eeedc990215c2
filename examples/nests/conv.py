# A convolution: filter f, output pixel (y, x), kernel tap (r, s), channel c.
for f in range(F):
    for y in range(H):
        for x in range(W):
            for r in range(R):
                for s in range(S):
                    for c in range(C):
                        out[f, y, x] += image[c, y + r, x + s] * weight[f, c, r, s]
