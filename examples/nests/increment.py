# No iteration touches another's cell.
for i in range(4):
    a[i] = a[i] + 1
