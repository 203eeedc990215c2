TARGET version=1 tile=8 operand_bits=16
LOADC  address=0xa80
LOAD   pad=0 slot=0 address=0x480 row=0 line=0
LOAD   pad=2 slot=0 address=0x900 row=0 line=0
LOAD   pad=0 slot=1 address=0x0 row=1 line=1
LOAD   pad=1 slot=0 address=0xc0 row=0 line=0
LOAD   pad=1 slot=1 address=0x540 row=1 line=1
LOAD   pad=0 slot=2 address=0x180 row=2 line=2
LOAD   pad=0 slot=3 address=0x600 row=3 line=3
LOAD   pad=0 slot=4 address=0x6c0 row=4 line=4
LOAD   pad=2 slot=1 address=0x9c0 row=6 line=1
LOAD   pad=0 slot=5 address=0x240 row=5 line=5
LOAD   pad=1 slot=2 address=0x300 row=2 line=2
LOAD   pad=1 slot=3 address=0x780 row=3 line=3
LOAD   pad=0 slot=6 address=0x3c0 row=6 line=6
LOAD   pad=0 slot=7 address=0x840 row=7 line=7
WAIT   loads=12 products=255 stores=0
SPCONV a0=0 a1=0 b=0 skip=0 transpose=0 shift=9 mask=0x80
SPCONV a0=0 a1=0 b=0 skip=1 transpose=0 shift=11 mask=0x80
WAIT   loads=11 products=255 stores=0
SPCONV a0=1 a1=0 b=0 skip=2 transpose=0 shift=0 mask=0xbf
WAIT   loads=10 products=255 stores=0
SPCONV a0=1 a1=0 b=0 skip=3 transpose=0 shift=2 mask=0x9f
SPCONV a0=0 a1=0 b=0 skip=4 transpose=0 shift=0 mask=0xbf
WAIT   loads=9 products=255 stores=0
SPCONV a0=0 a1=1 b=0 skip=5 transpose=0 shift=2 mask=0x9f
STORE  relu=0 encode=0 shift=0 address=0xc80
LOADC  address=0xa80
SPCONV a0=0 a1=1 b=0 skip=0 transpose=0 shift=1 mask=0xdf
SPCONV a0=0 a1=1 b=0 skip=1 transpose=0 shift=3 mask=0xcf
SPCONV a0=0 a1=0 b=0 skip=2 transpose=0 shift=8 mask=0xdf
WAIT   loads=9 products=255 stores=0
SPCONV a0=2 a1=0 b=0 skip=3 transpose=0 shift=10 mask=0xcf
SPCONV a0=0 a1=1 b=0 skip=4 transpose=0 shift=8 mask=0xdf
WAIT   loads=8 products=255 stores=0
SPCONV a0=3 a1=1 b=0 skip=5 transpose=0 shift=10 mask=0xcf
STORE  relu=0 encode=0 shift=0 address=0xd80
LOADC  address=0xa80
SPCONV a0=3 a1=1 b=0 skip=0 transpose=0 shift=9 mask=0xef
SPCONV a0=3 a1=1 b=0 skip=1 transpose=0 shift=11 mask=0xe7
SPCONV a0=2 a1=0 b=0 skip=2 transpose=0 shift=0 mask=0xf
SPCONV a0=2 a1=0 b=0 skip=3 transpose=0 shift=2 mask=0x7
SPCONV a0=3 a1=0 b=0 skip=4 transpose=0 shift=0 mask=0xf
SPCONV a0=3 a1=0 b=0 skip=5 transpose=0 shift=2 mask=0x7
STORE  relu=0 encode=0 shift=0 address=0xe80
LOADC  address=0xa80
SPCONV a0=3 a1=0 b=0 skip=0 transpose=0 shift=1 mask=0x7
SPCONV a0=3 a1=0 b=0 skip=1 transpose=0 shift=3 mask=0x3
STORE  relu=0 encode=0 shift=0 address=0xf80
LOADC  address=0xb80
WAIT   loads=9 products=255 stores=0
SPCONV a0=4 a1=0 b=1 skip=0 transpose=0 shift=9 mask=0x80
SPCONV a0=4 a1=0 b=1 skip=1 transpose=0 shift=11 mask=0x80
WAIT   loads=8 products=255 stores=0
SPCONV a0=5 a1=0 b=1 skip=2 transpose=0 shift=0 mask=0xbf
WAIT   loads=7 products=255 stores=0
SPCONV a0=5 a1=2 b=1 skip=3 transpose=0 shift=2 mask=0x9f
SPCONV a0=4 a1=0 b=1 skip=4 transpose=0 shift=0 mask=0xbf
WAIT   loads=6 products=255 stores=0
SPCONV a0=4 a1=3 b=1 skip=5 transpose=0 shift=2 mask=0x9f
STORE  relu=0 encode=0 shift=0 address=0x1080
LOADC  address=0xb80
SPCONV a0=4 a1=3 b=1 skip=0 transpose=0 shift=1 mask=0xdf
SPCONV a0=4 a1=3 b=1 skip=1 transpose=0 shift=3 mask=0xcf
SPCONV a0=0 a1=2 b=1 skip=2 transpose=0 shift=8 mask=0xdf
WAIT   loads=6 products=255 stores=0
SPCONV a0=6 a1=2 b=1 skip=3 transpose=0 shift=10 mask=0xcf
SPCONV a0=0 a1=3 b=1 skip=4 transpose=0 shift=8 mask=0xdf
WAIT   loads=5 products=255 stores=0
SPCONV a0=7 a1=3 b=1 skip=5 transpose=0 shift=10 mask=0xcf
STORE  relu=0 encode=0 shift=0 address=0x1180
LOADC  address=0xb80
SPCONV a0=7 a1=3 b=1 skip=0 transpose=0 shift=9 mask=0xef
SPCONV a0=7 a1=3 b=1 skip=1 transpose=0 shift=11 mask=0xe7
SPCONV a0=6 a1=0 b=1 skip=2 transpose=0 shift=0 mask=0xf
SPCONV a0=6 a1=0 b=1 skip=3 transpose=0 shift=2 mask=0x7
SPCONV a0=7 a1=0 b=1 skip=4 transpose=0 shift=0 mask=0xf
SPCONV a0=7 a1=0 b=1 skip=5 transpose=0 shift=2 mask=0x7
STORE  relu=0 encode=0 shift=0 address=0x1280
LOADC  address=0xb80
SPCONV a0=7 a1=0 b=1 skip=0 transpose=0 shift=1 mask=0x7
SPCONV a0=7 a1=0 b=1 skip=1 transpose=0 shift=3 mask=0x3
STORE  relu=0 encode=0 shift=0 address=0x1380
