/* Estimates pi from random points in a square. Usage: pi SEED POINTS */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: pi SEED POINTS\n");
        return 2;
    }
    long points = atol(argv[2]), inside = 0;
    srand48(atol(argv[1]));
    for (long i = 0; i < points; i++) {
        double x = drand48(), y = drand48();
        inside += x * x + y * y < 1;
    }
    printf("%.4f\n", 4.0 * inside / points);
    return 0;
}
