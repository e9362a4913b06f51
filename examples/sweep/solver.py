"""A module beside the script. `fallow run` finds it by itself; a submit file lists it."""


def least_squares(rows, values):
    """Solves the normal equations by elimination."""
    size = len(rows[0])
    rows = [[*row, value] for row, value in zip(rows, values, strict=True)]
    system = [[sum(row[i] * row[j] for row in rows) for j in range(size + 1)] for i in range(size)]
    for i in range(size):
        system[i] = [each / system[i][i] for each in system[i]]
        for j in set(range(size)) - {i}:
            system[j] = [mine - system[j][i] * other for mine, other in zip(system[j], system[i], strict=True)]
    return [row[-1] for row in system]
