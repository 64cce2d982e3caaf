"""The paper's own figures, by our names for its methods. Accuracies are percentages."""

# For each reference: the invariant penalty, the spurious feature score and the test accuracy.
TABLE_1 = {"eiil": (0.0007, 0.32, 18.8), "vae": (0.1052, 0.75, 63.8), "color": (0.0025, 1.0, 57.3)}
# The training and the test accuracy.
TABLE_2 = {"plain": (89.5, 26.7), "eiil": (75.2, 59.3), "vae": (81.4, 69.7), "irm": (76.7, 70.5)}
TABLE_3 = {"plain": 56.9, "eiil": 45.2, "vae": 63.8, "irm": 72.7}
TABLE_S1 = {0.1: 0.74, 0.5: 0.81, 1: 0.77, 5: 0.72, 10: 0.73, 50: 0.64, 100: 0.47}

# These were read from the pictures, to about half a point. The legend hides the plain model's last point.
FIGURE_1 = {
    "plain": (92.7, 76.3, 58.5, 41.3, 28.3, 19.0, 14.8),
    "eiil": (82.3, 41.4, 41.4, 57.3, 60.4, 58.6, 58.6, 54.7),
    "vae": (95.4, 84.6, 80.4, 76.7, 70.0, 64.6, 57.7, 53.8),
    "irm": (84.1, 86.0, 83.2, 75.8, 71.7, 65.8, 63.9, 54.0),
}
FIGURE_2 = {"spurious_color": 60, "spurious_digit": 26, "core_color": 25, "core_digit": 63}
