#include <stdio.h>

int main(void) {
    int a, b;
    scanf("%d %d", &a, &b);
    unsigned sum = b;
    for (long long left = a; left != 0; left--) sum++;
    printf("%u\n", sum);
}
